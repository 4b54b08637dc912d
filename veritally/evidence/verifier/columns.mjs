// The columns of each book. A digest covers values, not their names, so the names are known here. A book that is not
// here is checked all the same, under the manifest's names, and the verdict says so.

import { words } from "./reading.mjs";

export const COLUMNS = new Map(
  Object.entries({
    ledger: `seq decision ts source model agent principal policy amount_cents gl attributed account provider position
    usage_day prev_hash hash`,
    adjustments: `seq decision ts agent amount_cents debit_gl credit_gl debit_account credit_account month request
    prev_hash hash`,
    usage: `seq decision feed identity bucket effect original position day at nanos input_tokens output_tokens item
    detail`,
    positions: "seq decision key month source provider account agent principal model policy",
    requests: "seq decision kind key asked plan amount_cents reverses reason requested_by person requested_at",
    outcomes: "seq decision request kind comment decided_by decided_at",
    policies: "seq decision document",
    terms: "seq decision kind starts provider model tier currency into figures withdraws made_by",
    covers: "seq decision provider month metered_cents shares day",
    periods: "seq decision kind month closed_through record reason made_by made_at",
    moves: `seq decision request adjustment position ts month provider agent principal model from_account to_account
    amount_cents`,
    steps: "seq decision adjustment name",
    answers: `seq decision key agent model principal provider gl account estimate_nanos policy_version mode verdict
    reason asked_by person asked_at`,
    rulings: "seq decision answer kind reason ruled_by ruled_at",
    reservations: "seq decision answer agent model principal account nanos made_at expires_at",
    releases: "seq decision answer kind usage cost_nanos released_at",
    imports: "seq decision kind name sha256 format options feed days overlap overlapped undoes result made_by made_at",
    held: `seq decision feed fingerprint reason message lacks line day at identity bucket provider model agent
    principal gl currency nanos input_tokens output_tokens item rows detail`,
    settlements: "seq decision held kind",
    references: "seq decision feed day provider model currency nanos rows",
    invoices: `seq decision provider month number total_cents tax_cents credit_cents prepaid_cents document_name
    document_sha256 voids made_by made_at`,
    erp_setups: "seq decision document",
    batches: "seq decision content made_by made_at",
    withdrawals: "seq decision batch reason",
    people: "seq decision kind name key segment value starts",
    measured: `seq decision feed identity bucket effect original position day at nanos input_tokens output_tokens item
    detail`,
    measured_positions: "seq decision feed month day provider account agent principal model own",
    recodings: "seq decision position account",
    measuring_feeds: "seq decision feed",
    drivers: "seq decision name month weights made_by",
    allocations: "seq decision kind number terms place made_by",
    contracts: `seq decision contract request from_month name provider amount_cents start end target driver in_arrears
    seats`,
    prepaid_accounts: "seq decision code",
    foreign_amounts: "seq decision invoice currency total_cents tax_cents credit_cents prepaid_cents rate account",
    recurring_accruals: "seq decision provider account amount_cents first_month last_month ends made_by made_at",
    commentaries: "seq decision month text figures made_by made_at",
    budgets: "seq decision month lines made_by",
  }).map(([book, names]) => [book, words(names)]),
);
