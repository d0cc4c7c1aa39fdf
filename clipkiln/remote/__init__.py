"""Object storage, web servers and Ray clusters. Local builds load none of their libraries."""
