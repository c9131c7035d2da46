"""What ti.GUI and ti.ui share: a canvas, a screen to show it on, events and widgets."""
