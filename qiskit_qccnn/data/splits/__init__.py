"""Which cases are for training, validation and testing."""
