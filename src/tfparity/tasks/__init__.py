"""What the user asks for, each as a short function over the packages below."""
