"""The simulation study of Shen and Solis-Lemus."""
