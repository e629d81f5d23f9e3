"""Conversations to ids: read them, write them out, encode them, and shorten what is too long."""
