"""Cluster interpretation: profiles, rules, stability and plots, in the data's original units."""
