"""The steps that publish an APIScheme's admin API endpoint, and the clouds that they call."""
