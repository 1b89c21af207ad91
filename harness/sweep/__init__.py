"""From a sweep file to the list of its cases."""
