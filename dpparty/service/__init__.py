"""Identity, policy, the ledger, the node and the coordinator: all that knows gRPC."""
