"""Reaching Temporal: the connection, the sealing of payloads, and the blobs that hosts share."""
