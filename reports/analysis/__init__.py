"""Works out a Report from a Profile. Nothing here lays anything out."""
