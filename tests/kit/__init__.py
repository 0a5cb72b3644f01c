"""What a kit's run.sh runs on a node with no network; see docs/kit.md."""
