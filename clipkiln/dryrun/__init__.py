"""`clipkiln plan`: estimates what a build would do, and writes nothing."""
