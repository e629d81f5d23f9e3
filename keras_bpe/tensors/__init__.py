"""The TensorFlow code that no engine owns: users' inputs, batches of any rank, and rows."""
