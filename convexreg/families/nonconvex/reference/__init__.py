"""The methods that share no arithmetic with the search in `search`."""
