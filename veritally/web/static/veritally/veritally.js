// Small comforts on top of pages that work without them.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const on = (selector, event, handle) =>
  all(selector).forEach((element) => element.addEventListener(event, (e) => handle(element, e)));

on(".menu", "click", (button) => button.setAttribute("aria-expanded", button.getAttribute("aria-expanded") !== "true"));
on("[data-back]", "click", () => history.back());
on("[data-print]", "click", () => print());
on("[data-confirm]", "click", (button, event) => confirm(button.dataset.confirm) || event.preventDefault());
on("[data-copy]", "click", async (button) => {
  const field = document.getElementById(button.dataset.copy);
  field.select();
  if (!navigator.clipboard) return;
  await navigator.clipboard.writeText(field.value);
  button.textContent = "Copied";
});

// A second click while the first is on its way sends nothing. The server would ignore it too.
on("form[method=post]", "submit", (form, event) => {
  if (form.ariaBusy === "true") event.preventDefault();
  form.ariaBusy = "true";
});
addEventListener("pageshow", () => all("form").forEach((form) => (form.ariaBusy = null)));

// The filter bar. A choice made with the mouse applies at once; arrow keys can browse until Apply.
let byKeyboard = false;
addEventListener("keydown", () => (byKeyboard = true));
addEventListener("pointerdown", () => (byKeyboard = false));
on("[data-filters] select", "change", (select) => {
  if (select.name === "month") {
    const custom = "custom" in select.selectedOptions[0].dataset;
    all("[data-days]").forEach((label) => {
      label.hidden = !custom;
      if (!custom) label.querySelector("input").value = "";
    });
    if (custom) return;
  }
  if (!byKeyboard) select.form.requestSubmit();
});
on("[data-filters] [type=checkbox]", "change", (box) => byKeyboard || box.form.requestSubmit());
on("[data-filters]", "formdata", (_, { formData }) =>
  [...formData].forEach(([name, value]) => value === "" && formData.delete(name)),
);
on("[data-show-more]", "click", (button) => button.form.classList.add("opened"));

// Names are suggested as one types, since there may be too many to list.
for (const field of all("input[list]").filter((field) => field.list?.dataset.names)) {
  const own = [...field.list.options];
  let typed, timer;
  const suggest = async (text) => {
    if (text === typed) return;
    typed = text;
    const ask = (url) => fetch(`${url}&q=${encodeURIComponent(text.slice(0, 200))}`).then((reply) => reply.json());
    const found = await Promise.all(field.list.dataset.names.split(" ").map(ask)).catch(() => []);
    const options = found.flatMap(({ names = [] }) => names).map((name) => new Option("", name));
    const more = found.reduce((sum, { more = 0 }) => sum + more, 0);
    if (more) options.at(-1).label = `${options.at(-1).value} (and ${more.toLocaleString("en")} more: keep typing)`;
    if (text === typed) field.list.replaceChildren(...own, ...options);
  };
  for (const event of ["focus", "pointerenter"]) field.addEventListener(event, () => suggest(field.value));
  field.addEventListener("input", ({ inputType }) => {
    clearTimeout(timer);
    timer = setTimeout(() => suggest(field.value), 150);
    // Picking a suggestion, or clearing the field with its button, is not typing.
    const picked = !inputType || inputType === "insertReplacementText";
    if (picked && field.form.matches("[data-filters]")) field.form.requestSubmit();
  });
}

// A check that runs in the background is followed to its end, and the rest of the page is left as it is.
const follow = () =>
  all("[data-walk]").forEach((notice) =>
    setTimeout(async () => {
      const reply = await fetch(notice.dataset.walk, { redirect: "error" }).catch(() => null);
      if (reply?.ok) {
        const next = document.createRange().createContextualFragment(await reply.text());
        const result = next.querySelector("[role=status] p");
        if (result) all("form.status p").forEach((line) => line.replaceWith(result.cloneNode(true)));
        notice.replaceWith(next);
      }
      follow();
    }, 1500),
  );
follow();

for (const form of all("[data-selecting]")) {
  const boxes = all("tbody input[type=checkbox]", form);
  const update = () =>
    all("[data-needs-selection]", form).forEach((button) => (button.disabled = !boxes.some((box) => box.checked)));
  form.addEventListener("change", ({ target }) => {
    if ("all" in target.dataset) boxes.forEach((box) => (box.checked = target.checked));
    update();
  });
  addEventListener("pageshow", update);
}

on("[data-reclassify]", "input", (form) => {
  all("[value=submit]", form).forEach((button) => (button.disabled = true));
  all("[data-outdated]", form).forEach((note) => (note.hidden = false));
});

// What is booked is what was previewed, so a changed choice needs a new preview first.
addEventListener("change", ({ target }) => {
  if (!target.form?.matches("[data-reading]")) return;
  // A preview takes one file's choices, so those of another would be lost.
  all("[data-reading]").forEach((form) => [...form.elements].forEach((field) => (field.disabled = form !== target.form)));
  if (target.name === "sheet") all("[name=answer]").forEach((radio) => (radio.checked = false));
  if (target.name === "answer" && target.form.elements.sheet?.options[0].defaultSelected) target.form.elements.sheet.value = "";
  all("[data-previewed]").forEach((button) => (button.disabled = true));
  all("[data-outdated]").forEach((note) => (note.hidden = false));
});

on("[data-drop]", "dragover", (form, event) => (event.preventDefault(), form.classList.add("over")));
on("[data-drop]", "dragleave", (form) => form.classList.remove("over"));
on("[data-drop]", "drop", (form, event) => {
  event.preventDefault();
  form.classList.remove("over");
  form.elements.files.files = event.dataTransfer.files;
  form.requestSubmit();
});
