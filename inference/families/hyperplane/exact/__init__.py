"""The exact posterior for one or two features, from the prior mass of each error count."""
