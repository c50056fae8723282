"""Every patch and private name of Keras and TensorFlow, by subject."""
