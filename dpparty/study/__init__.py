"""The public study that both owners agree on: its columns, hierarchies and cuts."""
