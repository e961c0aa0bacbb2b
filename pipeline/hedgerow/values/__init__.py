"""What a stored value means, whatever its Arrow type: conversions, and the one type that several can share."""
