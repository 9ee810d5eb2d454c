"""The top-down algorithm and its scores, as each owner runs them over a channel."""
