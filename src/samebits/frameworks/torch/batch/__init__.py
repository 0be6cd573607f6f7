"""What makes a sample depend on its batch: finding it, and the operations that remove it."""
