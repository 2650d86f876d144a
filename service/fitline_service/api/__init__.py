"""Defines the HTTP interface: routes, other servers' protocols, and the reading and writing of bodies."""
