"""Short rules on the columns of a table that describe given clusters of its rows."""
