"""What compiled code is built from: the JIT and its cache, vector types, hashing, selection, `exp` and `log`."""
