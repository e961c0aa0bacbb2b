"""What a stored value means, whatever its Arrow type: conversions, common types and sizes."""
