// A box with data-narrows="ID" hides the items of that list that lack its text.
document.addEventListener("input", ({ target }) => {
  if (!target.dataset.narrows) return;
  const wanted = target.value.trim().toLowerCase();
  for (const item of document.getElementById(target.dataset.narrows).children) {
    item.hidden = !item.textContent.toLowerCase().includes(wanted);
  }
});
