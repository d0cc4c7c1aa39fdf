"""The work behind the stages of a build. docs/architecture.md follows a row through it."""
