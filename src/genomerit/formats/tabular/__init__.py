"""Tables as delimited text and as workbooks."""
