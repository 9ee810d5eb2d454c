"""Two-party building blocks over a channel. Nothing here knows about tables or gRPC."""
