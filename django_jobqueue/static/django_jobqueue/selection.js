// Ticks a list's rows under an admin theme. It listens on the window, so it survives a refresh of the rows.
'use strict';
addEventListener('change', ({target}) => {
    const form = target.closest('#changelist-form');
    const all = form?.querySelector('#action-toggle');
    if (!all) return;
    const boxes = [...form.querySelectorAll('.action-select')];
    if (target === all) boxes.forEach((box) => (box.checked = all.checked));
    const ticked = boxes.filter((box) => box.checked).length;
    all.checked = ticked === boxes.length;

    const across = form.querySelector('#jq-across');
    if (across) {
        across.hidden = !all.checked;
        across.control.checked &&= all.checked;
    }
    const counter = form.querySelector('.action-counter');
    counter.textContent = counter.dataset.none.replace(/\b0\b/, ticked);
    counter.hidden = Boolean(across?.control.checked);
});

// Set last, so that a value which the browser restored cannot widen an action.
addEventListener('submit', ({target: form}) => {
    const across = form.querySelector('#jq-across');
    if (across) form.elements.select_across.value = !across.hidden && across.control.checked ? 1 : 0;
});
