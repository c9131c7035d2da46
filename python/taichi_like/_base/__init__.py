"""The lowest layer: errors, scopes, logging, archs and the default context."""
