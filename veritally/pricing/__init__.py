"""What tokens cost and what other currencies are worth: the bundled list, and each tenant's own terms."""
