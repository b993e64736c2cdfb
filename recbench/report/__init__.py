"""Tables, figures and HTML from saved results or a data set."""
