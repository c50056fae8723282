"""Which of the old model's arrays fill which of the port's."""
