"""The words that a newcomer needs explained, for the pages and the workbook."""

GLOSSARY = {
    "agent": "What spent the money: a bot, an API key or a project.",
    "principal": "On whose behalf it was spent: a user, a workspace or a project.",
    "clearing": "Account 2000 takes the credit of every entry: the spend to be matched with the providers' bills.",
    "metered": "The spend booked from usage, before any invoice.",
    "true-up": "The entry that books what the invoice charges for usage beyond, or short of, what was metered.",
    "position": "One month's spend with the same provider, account, agent, principal, model and rule.",
    "chain": "A list of records in which each holds a fingerprint (hash) of the one before, so any later change shows.",
    "decision row": "The record of who changed the books, and when. These rows form the decision chain.",
    "policy version": "The edition of the rules and the gate's limits. Every change to either makes a new one.",
    "direct": "Usage, true-ups and accruals, as they were coded when posted.",
    "allocated": "What allocations and reclassifications brought or took away, and the share of contracts.",
    "capitalised": "Spend that is on an asset account, and so is not expense.",
    "rounding": "The cents that make a provider's month equal its exact cost. They belong to no agent or model.",
}
