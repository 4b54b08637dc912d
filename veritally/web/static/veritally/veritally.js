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
