"""The way back: from generated ids to a message, by a grammar that the template itself gives."""
