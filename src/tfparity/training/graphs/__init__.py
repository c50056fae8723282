"""Reading and rewriting the graph of a traced step. The model itself is never touched."""
