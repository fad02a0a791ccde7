"""What dltui knows of tf.data."""
