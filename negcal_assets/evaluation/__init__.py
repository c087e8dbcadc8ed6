"""The evaluation of one labelled cell, shared by audits and studies."""
