"""Loc²: ground cells matched to aerial ones, lifted by depth, and fitted with a similarity."""
