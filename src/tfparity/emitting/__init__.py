"""Write a lifted model as Keras source, and prove each block of it."""
