"""The imgkmeans command."""
