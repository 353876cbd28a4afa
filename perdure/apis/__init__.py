"""Resource kinds and their pydantic models. This package imports nothing else of Perdure."""
