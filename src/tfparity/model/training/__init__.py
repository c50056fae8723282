"""How a graph trains, as its author thought of it: losses, penalties, optimizers and schedules."""
