"""Scores on an AMD Alveo card: the HLS kernel, and the host that feeds it through pyxrt."""
