"""The report page for each kind of result: a fit, a comparison, a test or an audit."""
