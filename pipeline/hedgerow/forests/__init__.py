"""Models as plain data, and one reader for each training library. A library's quirks end in its reader."""
