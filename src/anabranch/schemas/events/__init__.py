"""Phase 1: detectors that turn a transition into events."""
