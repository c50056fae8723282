"""The old graph as it was saved: its flow, its ends, how it trains, and how to run it."""
