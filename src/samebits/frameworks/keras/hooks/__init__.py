"""What each cause needs from Keras. Each module offers `attach(inside, session, keras)`."""
