"""Plumbing that knows nothing of decoding: errors, SPECs, options, hashing and storage."""
