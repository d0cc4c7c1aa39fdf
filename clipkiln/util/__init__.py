"""Small tools that know nothing of videos or datasets."""
